find_package(CLI11 2.1 REQUIRED)

add_executable(
  lockstep_cli
  main.cpp
  launch/blame.cpp
  launch/console.cpp
  launch/job.cpp
  launch/launch.cpp
  launch/posix.cpp
  launch/process.cpp
  launch/relay.cpp
  launch/signals.cpp)
set_target_properties(lockstep_cli PROPERTIES OUTPUT_NAME lockstep RUNTIME_OUTPUT_DIRECTORY
                                                                   ${PROJECT_BINARY_DIR}/apps)
target_include_directories(lockstep_cli PRIVATE .)
target_link_libraries(lockstep_cli PRIVATE lockstep::tensor lockstep_internal CLI11::CLI11)
# The parser is slow to optimise, and runs once.
set_property(SOURCE main.cpp PROPERTY COMPILE_OPTIONS -O0)

if(LOCKSTEP_INSTALL)
  install(TARGETS lockstep_cli)
endif()
