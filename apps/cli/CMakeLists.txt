# The tests link these objects again, to a stand-in for a GPU.
add_library(
  lockstep_cli_objects OBJECT
  main.cpp
  bench/all_reduce.cpp
  bench/bench.cpp
  bench/compare.cpp
  bench/flags.cpp
  bench/json_format.cpp
  bench/layers.cpp
  bench/loader.cpp
  bench/made_up_data.cpp
  bench/op_call.cpp
  bench/ops.cpp
  bench/peak.cpp
  bench/ranks.cpp
  bench/request.cpp
  bench/step.cpp
  bench/step_clock.cpp
  bench/suite.cpp
  bench/table.cpp
  bench/timer.cpp
  data/check.cpp
  data/sheet.cpp
  doctor/collective_rank.cpp
  doctor/collectives.cpp
  doctor/compare_ops.cpp
  doctor/doctor.cpp
  doctor/findings.cpp
  doctor/op_cases.cpp
  predict/classifier.cpp
  predict/predict.cpp)
target_include_directories(lockstep_cli_objects PRIVATE .)
target_link_libraries(lockstep_cli_objects PRIVATE lockstep_train_internal lockstep_vision
                                                   PNG::PNG)
# These are slow to optimise, and run once.
set_property(SOURCE main.cpp doctor/collective_rank.cpp doctor/collectives.cpp doctor/compare_ops.cpp
                    doctor/doctor.cpp doctor/op_cases.cpp predict/predict.cpp bench/bench.cpp
                    bench/compare.cpp bench/flags.cpp bench/json_format.cpp bench/table.cpp
             PROPERTY COMPILE_OPTIONS -O0)

add_executable(lockstep_cli)
target_link_libraries(lockstep_cli PRIVATE lockstep_cli_objects)
set_target_properties(lockstep_cli PROPERTIES OUTPUT_NAME lockstep RUNTIME_OUTPUT_DIRECTORY
                                                                   ${PROJECT_BINARY_DIR}/apps)

if(LOCKSTEP_INSTALL)
  install(TARGETS lockstep_cli)
endif()
