find_package(CLI11 2.1 REQUIRED)
find_package(nlohmann_json 3.9 REQUIRED)
find_package(tomlplusplus 3 REQUIRED)

add_library(
  lockstep_train STATIC
  train/agreement.cpp
  train/command_line.cpp
  train/config_file.cpp
  train/console.cpp
  train/device.cpp
  train/flags.cpp
  train/plan.cpp
  train/recipe.cpp
  train/reporter.cpp
  train/run.cpp
  train/run_folder.cpp
  train/trainer.cpp)
target_include_directories(lockstep_train PUBLIC .)
target_link_libraries(
  lockstep_train
  PUBLIC lockstep::lockstep
  PRIVATE lockstep_internal CLI11::CLI11 nlohmann_json::nlohmann_json tomlplusplus::tomlplusplus
          OpenSSL::Crypto)
# These are slow to optimise, and run once.
set_property(SOURCE train/command_line.cpp train/config_file.cpp train/flags.cpp
             PROPERTY COMPILE_OPTIONS -O0)

foreach(app train_mnist train_cifar)
  add_executable(${app} ${app}.cpp)
  target_link_libraries(${app} PRIVATE lockstep_train)
  if(LOCKSTEP_INSTALL)
    install(TARGETS ${app})
  endif()
endforeach()

add_subdirectory(cli)
