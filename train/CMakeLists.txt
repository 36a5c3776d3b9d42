set(checkpoint callbacks format provenance restart resume weights)
set(explain bottleneck explanations profiler sharding time_splitter)
set(launch blame job launch output per_gpu process relay signals)
set(logging console console_log metrics_file reproduction results run_folder tensorboard)
set(loop agreement device interrupt_poll loss_meter optimizers precision run_context setup step
         step_graph trainer validator workers parameter_groups model_ema)
set(options checks command_line flag general_flags parser suggestions)
set(process affinity background_output watchdog)
set(report axis buckets comparison confusion curves html lanes line_chart link metrics overview
           report run sharding text time_split timeline study/bands study/columns study/csv
           study/groups study/statistics study/study study/tables study/terminal study/trial)
set(text format text_file utf8)
list(APPEND checkpoint newest run_id wrappers)
list(APPEND logging history identity_log save_folders)
list(APPEND report classes)
foreach(folder checkpoint explain launch logging loop options process report text)
  list(TRANSFORM ${folder} REPLACE ".+" "${folder}/\\0.cpp")
  list(APPEND sources ${${folder}})
endforeach()

lockstep_add_module(
  train
  USES data dist
  SOURCES run.cpp ${sources}
  LIBRARIES Iconv::Iconv $<BUILD_INTERFACE:CLI11::CLI11> $<BUILD_INTERFACE:lockstep_toml>
            $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)

# These seldom run. Optimised for speed they compile slowly, and unoptimised they are four times larger.
set(seldom_run ${checkpoint} ${explain} ${logging} ${options} ${report})
list(TRANSFORM seldom_run PREPEND src/)
set_property(SOURCE ${seldom_run} PROPERTY COMPILE_OPTIONS -Os)

set(commit_source ${CMAKE_CURRENT_BINARY_DIR}/source_commit.cpp)
add_custom_target(
  lockstep_commit BYPRODUCTS ${commit_source}
  COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR} -DOUTPUT=${commit_source} -P
          ${PROJECT_SOURCE_DIR}/cmake/WriteCommit.cmake VERBATIM)
target_sources(lockstep_train PRIVATE ${commit_source})
add_dependencies(lockstep_train lockstep_commit)

# For the `lockstep` program, whose commands are the launcher, the report and the benchmarks.
add_library(lockstep_train_internal INTERFACE)
target_include_directories(lockstep_train_internal INTERFACE src)
target_link_libraries(lockstep_train_internal INTERFACE lockstep::train lockstep_internal CLI11::CLI11
                                                        nlohmann_json::nlohmann_json)
