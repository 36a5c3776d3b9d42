# It sees only the trainer's public headers, as a user's task does.
add_library(
  lockstep_vision STATIC
  vision/airbench.cpp
  vision/airbench_network.cpp
  vision/architectures.cpp
  vision/augmentation.cpp
  vision/balance.cpp
  vision/class_list.cpp
  vision/classification.cpp
  vision/datasets.cpp
  vision/duplicates.cpp
  vision/eigen.cpp
  vision/finetune.cpp
  vision/flags.cpp
  vision/folders.cpp
  vision/model_card.cpp
  vision/network.cpp
  vision/pictures.cpp
  vision/review.cpp
  vision/scores.cpp
  vision/splits.cpp
  vision/survey.cpp
  vision/thumbnail.cpp
  vision/tta.cpp)
target_include_directories(lockstep_vision PUBLIC .)
target_link_libraries(lockstep_vision PUBLIC lockstep::lockstep
                      PRIVATE lockstep_internal nlohmann_json::nlohmann_json JPEG::JPEG OpenSSL::Crypto)
# These run once, so small code serves better than fast code.
set(seldom_run class_list duplicates finetune flags folders model_card network splits survey)
list(APPEND seldom_run review thumbnail)
list(TRANSFORM seldom_run REPLACE ".+" "vision/\\0.cpp")
set_property(SOURCE ${seldom_run} PROPERTY COMPILE_OPTIONS -Os)

foreach(app train_mnist train_cifar train_imagenet)
  add_executable(${app} ${app}.cpp)
  target_link_libraries(${app} PRIVATE lockstep_vision)
  if(LOCKSTEP_INSTALL)
    install(TARGETS ${app})
  endif()
endforeach()

add_subdirectory(cli)
add_subdirectory(lessons)
