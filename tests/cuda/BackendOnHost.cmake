# The CUDA backend's own sources, compiled for the stand-in.

function(sources_of target result)
  get_target_property(folder ${target} SOURCE_DIR)
  get_target_property(sources ${target} SOURCES)
  list(TRANSFORM sources PREPEND ${folder}/)
  set(${result} ${sources} PARENT_SCOPE)
endfunction()

sources_of(lockstep_cuda_kernels kernels)
add_library(cuda_backend_on_host OBJECT ${kernels})
# A GPU faults on a misaligned access, and has no rule against reading one type as another.
set_source_files_properties(
  ${kernels} PROPERTIES LANGUAGE CXX COMPILE_OPTIONS
  "-fsanitize=alignment;-fsanitize-undefined-trap-on-error;-fno-strict-aliasing;-Wno-unknown-pragmas")
target_compile_options(cuda_backend_on_host PRIVATE -O1)
target_include_directories(cuda_backend_on_host PRIVATE ${PROJECT_SOURCE_DIR}/tensor/src
                                                        ${PROJECT_SOURCE_DIR}/dist/src)
target_link_libraries(cuda_backend_on_host PRIVATE cuda_stand_in lockstep::dist lockstep_internal)

# Otherwise the rest of the backend comes from the library, just as users get it.
if(LOCKSTEP_CUDA_COVERAGE)
  sources_of(lockstep_cuda_host host_sources)
  sources_of(lockstep_dist dist_sources)
  list(FILTER dist_sources INCLUDE REGEX "/dist/src/(gpu|nccl)/")
  set_source_files_properties(${host_sources} ${dist_sources} PROPERTIES COMPILE_OPTIONS
                                                                         -fprofile-update=atomic)
  target_sources(cuda_backend_on_host PRIVATE ${host_sources} ${dist_sources})
  target_compile_options(cuda_backend_on_host PRIVATE --coverage)
  target_link_options(cuda_backend_on_host INTERFACE --coverage)
endif()

# These objects define all that the library's kernels, its loader and the CUDA runtime do, so the
# linker takes none of those from their archives.
function(run_on_stand_in program)
  target_link_libraries(${program} PRIVATE cuda_backend_on_host cuda_stand_in)
endfunction()
