cmake_minimum_required(VERSION 3.22...3.25)
project(custom_model LANGUAGES CXX)

find_package(lockstep 0.1 REQUIRED)

add_executable(custom_model main.cpp)
target_link_libraries(custom_model PRIVATE lockstep::lockstep)
