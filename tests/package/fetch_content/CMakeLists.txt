# A project that gets Lockstep from git. It compiles the library afresh, so only CI runs it.
cmake_minimum_required(VERSION 3.22...3.25)
project(fetches_lockstep LANGUAGES CXX)

include(FetchContent)
FetchContent_Declare(lockstep GIT_REPOSITORY ${REPOSITORY} GIT_TAG ${COMMIT})
FetchContent_MakeAvailable(lockstep)

if(TARGET lockstep_cli OR TARGET tensor_tests)
  message(FATAL_ERROR "A parent project should get the library alone")
endif()

add_executable(custom_model ${lockstep_SOURCE_DIR}/examples/custom_model/main.cpp)
target_link_libraries(custom_model PRIVATE lockstep::dist)
