find_package(nlohmann_json 3.9 REQUIRED)

add_library(test_workspace STATIC job.cpp workspace.cpp)
lockstep_set_up_test_code(test_workspace lockstep::tensor nlohmann_json::nlohmann_json)
target_compile_definitions(test_workspace PRIVATE APPS_FOLDER="$<TARGET_FILE_DIR:train_mnist>")

lockstep_add_tests(
  apps
  SOURCES explain_test.cpp flags_test.cpp interruption_test.cpp pictures_test.cpp ranks_test.cpp
          report_test.cpp reproduce_test.cpp resume_test.cpp same_bits_test.cpp trace_test.cpp
          training_test.cpp
  LIBRARIES lockstep_train_internal test_ranks test_workspace)
target_compile_definitions(apps_tests
                           PRIVATE CHECKPOINTS_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/checkpoints")
add_dependencies(apps_tests train_mnist train_cifar train_imagenet lockstep_cli)

lockstep_add_tests(recipes SOURCES airbench_test.cpp augmentation_test.cpp model_ema_test.cpp
                                   transformer_test.cpp tta_test.cpp
                   LIBRARIES lockstep_vision test_ranks test_workspace)
add_dependencies(recipes_tests train_mnist train_cifar train_imagenet lockstep_cli)
target_link_libraries(recipes_tests PRIVATE lockstep::data lockstep::nn)

lockstep_add_tests(finetune LABEL apps SOURCES finetune_test.cpp folders_test.cpp
                   LIBRARIES lockstep_vision test_workspace)
add_dependencies(finetune_tests train_imagenet lockstep_cli)

lockstep_add_tests(scores LABEL apps SOURCES scores_test.cpp
                   LIBRARIES lockstep_vision test_workspace OpenSSL::Crypto)
add_dependencies(scores_tests train_mnist train_imagenet lockstep_cli)

lockstep_add_tests(hashes SOURCES hashes_test.cpp LIBRARIES test_workspace)
add_dependencies(hashes_tests train_mnist train_cifar train_imagenet lockstep_cli)

lockstep_add_tests(commands LABEL apps SOURCES messages_test.cpp predict_test.cpp
                   LIBRARIES test_workspace)
add_dependencies(commands_tests train_mnist train_cifar train_imagenet lockstep_cli)

lockstep_add_tests(weights LABEL apps SOURCES weights_test.cpp
                   LIBRARIES data_fixtures lockstep_train_internal lockstep_vision)
