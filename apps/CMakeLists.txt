find_package(CLI11 2.1 REQUIRED)
find_package(nlohmann_json 3.9 REQUIRED)

set(commit_source ${CMAKE_CURRENT_BINARY_DIR}/source_commit.cpp)
add_custom_target(
  lockstep_commit BYPRODUCTS ${commit_source}
  COMMAND ${CMAKE_COMMAND} -DSOURCE=${PROJECT_SOURCE_DIR} -DOUTPUT=${commit_source} -P
          ${PROJECT_SOURCE_DIR}/cmake/WriteCommit.cmake VERBATIM)

set(launch blame.cpp job.cpp launch.cpp nohup.cpp output.cpp per_gpu.cpp placement.cpp posix.cpp
           process.cpp relay.cpp signal_name.cpp signals.cpp)
set(drawing axis.cpp buckets.cpp comparison.cpp confusion.cpp curves.cpp html.cpp lanes.cpp
            line_chart.cpp metrics.cpp overview.cpp report.cpp sharding.cpp text.cpp time_split.cpp
            timeline.cpp write.cpp)
set(root ${PROJECT_SOURCE_DIR}/train/src)
list(TRANSFORM launch PREPEND ${root}/launch/)
list(TRANSFORM drawing PREPEND ${root}/report/)
find_package(Iconv REQUIRED)
add_library(lockstep_tools STATIC ${launch} ${drawing} ${root}/report/run.cpp
                                  ${root}/text/format.cpp ${root}/text/text_file.cpp)
target_include_directories(lockstep_tools PUBLIC ${root})
target_link_libraries(lockstep_tools PRIVATE lockstep::tensor lockstep_internal
                                             nlohmann_json::nlohmann_json Iconv::Iconv)
# These are slow to optimise, and have little to do. Only the reading can take long.
set_property(SOURCE ${drawing} PROPERTY COMPILE_OPTIONS -O0)
set_property(SOURCE ${root}/report/run.cpp PROPERTY COMPILE_OPTIONS -O1)

set(sources
    agreement.cpp bad_pictures.cpp checkpoint.cpp command_line.cpp config_file.cpp console.cpp
    datasets.cpp details.cpp device.cpp dummy_data.cpp flags.cpp
    image_sizes.cpp loss_log.cpp model_card.cpp networks.cpp observer.cpp plan.cpp
    provenance.cpp rank.cpp recipe.cpp reporter.cpp reproduction.cpp resume.cpp run.cpp run_files.cpp
    run_folder.cpp shard.cpp sharding.cpp simulated_link.cpp stop_signal.cpp
    tensorboard.cpp trainer.cpp training.cpp validate.cpp weights.cpp
    explain/plan_text.cpp explain/time_splitter.cpp explain/time_text.cpp)
list(TRANSFORM sources PREPEND train/)
add_library(lockstep_train STATIC ${sources} ${commit_source})
add_dependencies(lockstep_train lockstep_commit)
target_include_directories(lockstep_train PUBLIC .)
target_link_libraries(
  lockstep_train
  PUBLIC lockstep::lockstep lockstep_tools
  PRIVATE lockstep_internal CLI11::CLI11 nlohmann_json::nlohmann_json
          lockstep_toml)
# These are slow to optimise, and seldom run.
set_property(SOURCE train/checkpoint.cpp train/command_line.cpp train/config_file.cpp train/details.cpp
                    train/explain/plan_text.cpp train/explain/time_text.cpp train/flags.cpp
                    train/model_card.cpp train/run_files.cpp PROPERTY COMPILE_OPTIONS -O0)

foreach(app train_mnist train_cifar train_imagenet)
  add_executable(${app} ${app}.cpp)
  target_link_libraries(${app} PRIVATE lockstep_train)
  if(LOCKSTEP_INSTALL)
    install(TARGETS ${app})
  endif()
endforeach()

add_subdirectory(cli)
add_subdirectory(lessons)
