cmake_minimum_required(VERSION 3.25)
project(
  lockstep
  VERSION 0.1.0
  DESCRIPTION "A deep learning engine with data parallelism built in"
  LANGUAGES CXX)

option(LOCKSTEP_BUILD_APPS "Build the training programs and the CLI" ${PROJECT_IS_TOP_LEVEL})
option(LOCKSTEP_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(LOCKSTEP_INSTALL "Generate install and package rules" ${PROJECT_IS_TOP_LEVEL})
option(LOCKSTEP_WERROR "Treat warnings as errors" OFF)
option(LOCKSTEP_CUDA_COVERAGE "Count the lines of the CUDA backend that its tests run" OFF)
set(LOCKSTEP_CUDA AUTO CACHE STRING "Build the CUDA backend: ON, OFF, or AUTO for if it can be")
set(LOCKSTEP_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

include(cmake/BuildSettings.cmake)
include(cmake/Cuda.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Module.cmake)

add_library(lockstep INTERFACE)
add_library(lockstep::lockstep ALIAS lockstep)
foreach(module tensor autograd nn data dist)
  add_subdirectory(${module})
  target_link_libraries(lockstep INTERFACE lockstep::${module})
endforeach()

if(LOCKSTEP_BUILD_APPS)
  add_subdirectory(apps)
endif()
if(LOCKSTEP_INSTALL)
  include(cmake/Install.cmake)
endif()
if(LOCKSTEP_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
