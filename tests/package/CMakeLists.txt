# The examples are projects of their own. Here they get our warnings and clang-tidy as well.
set(examples autoencoder char_gpt custom_model train_resnet wave)
list(TRANSFORM examples REPLACE ".+" "${PROJECT_SOURCE_DIR}/examples/\\0/main.cpp")
add_library(examples OBJECT ${examples})
target_link_libraries(examples PRIVATE lockstep::lockstep)
target_compile_options(examples PRIVATE -O0)

set(libraries tensor autograd nn data dist train vision)
list(TRANSFORM libraries REPLACE ".+" "$<TARGET_FILE:lockstep_\\0>")
add_test(NAME package.no_c_math
         COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} "-DLIBRARIES=${libraries}" -P
                 ${CMAKE_CURRENT_SOURCE_DIR}/no_c_math.cmake)
set_tests_properties(package.no_c_math PROPERTIES LABELS package)

# A plain project cannot link to libraries that were built with sanitizers.
if(LOCKSTEP_SANITIZE OR NOT LOCKSTEP_INSTALL OR NOT TARGET lockstep_cli)
  return()
endif()

lockstep_add_tests(package SOURCES gpu_architectures_test.cpp package_test.cpp
                   LIBRARIES lockstep::tensor test_workspace)
target_compile_definitions(
  package_tests
  PRIVATE SOURCE_DIR="${PROJECT_SOURCE_DIR}" BUILD_DIR="${PROJECT_BINARY_DIR}"
          CMAKE_PROGRAM="${CMAKE_COMMAND}" CPACK_PROGRAM="${CMAKE_CPACK_COMMAND}"
          CMAKE_GENERATOR="${CMAKE_GENERATOR}" COMPILER="${CMAKE_CXX_COMPILER}"
          FROM_CONDA=$<BOOL:${LOCKSTEP_CONDA_PREFIX}> OWN_GLOO=$<BOOL:${LOCKSTEP_HAS_OWN_GLOO}>)
add_dependencies(package_tests lockstep_cli)
if(LOCKSTEP_HAS_CUDA)
  target_sources(package_tests PRIVATE cuda_search_test.cpp)
  target_compile_definitions(package_tests PRIVATE TOOLKIT_BIN_DIR="${CUDAToolkit_BIN_DIR}")
endif()
