find_package(nlohmann_json 3.9 REQUIRED)

lockstep_add_tests(
  apps
  SOURCES flags_test.cpp ranks_test.cpp training_test.cpp workspace.cpp
  LIBRARIES lockstep::tensor nlohmann_json::nlohmann_json)
target_compile_definitions(apps_tests PRIVATE APPS_FOLDER="$<TARGET_FILE_DIR:train_mnist>")
add_dependencies(apps_tests train_mnist train_cifar lockstep_cli)
