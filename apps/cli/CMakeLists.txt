# These are slow to optimise, and run once.
set(seldom_run
    main.cpp report.cpp table_file.cpp bench/bench.cpp bench/compare.cpp bench/flags.cpp
    bench/json_format.cpp bench/ranks.cpp bench/request.cpp bench/suite.cpp bench/table.cpp
    doctor/collectives.cpp doctor/compare_ops.cpp doctor/doctor.cpp doctor/findings.cpp
    doctor/op_cases.cpp)
set_property(SOURCE ${seldom_run} PROPERTY COMPILE_OPTIONS -O0)
# The report shares their JSON parser, which must not be the unoptimised one.
set(reproduce reproduce/command.cpp reproduce/differences.cpp reproduce/recorded_run.cpp
              reproduce/reproduce.cpp)
set(scale scale/output.cpp scale/prediction.cpp scale/replay.cpp scale/scale.cpp)
set(predict predict/classifier.cpp predict/inputs.cpp predict/output.cpp predict/predict.cpp
            predict/warnings.cpp)
set_property(SOURCE ${predict} ${reproduce} ${scale} PROPERTY COMPILE_OPTIONS -Os)

# The tests link these objects again, to a stand-in for a GPU.
add_library(
  lockstep_cli_objects OBJECT
  ${seldom_run} ${predict} ${reproduce} ${scale} bench/all_reduce.cpp bench/layers.cpp
  bench/ops.cpp bench/peak.cpp bench/timer.cpp bench/training.cpp data/check.cpp data/sheet.cpp)
target_include_directories(lockstep_cli_objects PRIVATE .)
target_link_libraries(lockstep_cli_objects PRIVATE lockstep_train_internal lockstep_vision
                                                   PNG::PNG)

add_executable(lockstep_cli)
target_link_libraries(lockstep_cli PRIVATE lockstep_cli_objects)
set_target_properties(lockstep_cli PROPERTIES OUTPUT_NAME lockstep RUNTIME_OUTPUT_DIRECTORY
                                                                   ${PROJECT_BINARY_DIR}/apps)

if(LOCKSTEP_INSTALL)
  install(TARGETS lockstep_cli)
endif()
