# Helpers that every module may use and that are not installed: tensor/internal.
add_library(lockstep_internal INTERFACE)
target_include_directories(lockstep_internal INTERFACE ${PROJECT_SOURCE_DIR}/tensor/internal)
target_link_libraries(lockstep_internal INTERFACE fmt::fmt)

# lockstep_add_module(NAME [USES module...] HEADERS file... SOURCES file... [LIBRARIES target...])
#
# Defines lockstep::NAME. HEADERS are relative to include/lockstep/NAME, and SOURCES to src.
# A module sees the headers of the modules that it USES, and no others.
function(lockstep_add_module name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "USES;HEADERS;SOURCES;LIBRARIES")
  list(TRANSFORM arg_USES PREPEND lockstep::)
  list(TRANSFORM arg_HEADERS PREPEND include/lockstep/${name}/)
  list(TRANSFORM arg_SOURCES PREPEND src/)

  set(target lockstep_${name})
  add_library(${target} STATIC ${arg_SOURCES})
  add_library(lockstep::${name} ALIAS ${target})
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
  target_sources(${target} PUBLIC FILE_SET HEADERS BASE_DIRS include FILES ${arg_HEADERS})
  target_include_directories(${target} PRIVATE src)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_link_libraries(
    ${target}
    PUBLIC ${arg_USES}
    PRIVATE $<BUILD_INTERFACE:lockstep_internal> fmt::fmt ${arg_LIBRARIES})
endfunction()
