# It sees only the trainer's public headers, as a user's task does.
add_library(
  lockstep_vision STATIC
  vision/airbench.cpp
  vision/airbench_network.cpp
  vision/architectures.cpp
  vision/augmentation.cpp
  vision/class_list.cpp
  vision/classification.cpp
  vision/datasets.cpp
  vision/eigen.cpp
  vision/flags.cpp
  vision/model_card.cpp
  vision/network.cpp
  vision/pictures.cpp
  vision/scores.cpp
  vision/tta.cpp)
target_include_directories(lockstep_vision PUBLIC .)
target_link_libraries(lockstep_vision PUBLIC lockstep::lockstep
                      PRIVATE lockstep_internal nlohmann_json::nlohmann_json)
set_property(SOURCE vision/model_card.cpp PROPERTY COMPILE_OPTIONS -Os) # -O3 is slow on JSON.

foreach(app train_mnist train_cifar train_imagenet)
  add_executable(${app} ${app}.cpp)
  target_link_libraries(${app} PRIVATE lockstep_vision)
  if(LOCKSTEP_INSTALL)
    install(TARGETS ${app})
  endif()
endforeach()

add_subdirectory(cli)
add_subdirectory(lessons)
