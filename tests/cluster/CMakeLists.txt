add_executable(own_task own_task.cpp)
lockstep_set_up_test_code(own_task lockstep::train)

add_library(bad_machine MODULE bad_machine.cpp)
target_link_libraries(bad_machine PRIVATE ${CMAKE_DL_LIBS})

lockstep_add_tests(
  cluster
  SOURCES download_test.cpp files_test.cpp helpers.cpp launchers_test.cpp limits_test.cpp
          output_test.cpp
          elastic_test.cpp
  LIBRARIES test_http_server test_workspace)
target_compile_definitions(cluster_tests PRIVATE OWN_TASK="$<TARGET_FILE:own_task>"
                                                 BAD_MACHINE="$<TARGET_FILE:bad_machine>")
add_dependencies(cluster_tests own_task bad_machine train_mnist train_cifar train_imagenet lockstep_cli)

lockstep_add_script_test(cluster real_launchers)
