cmake_minimum_required(VERSION 3.22...3.25)
project(train_resnet LANGUAGES CXX)

find_package(lockstep 0.1 REQUIRED COMPONENTS data dist)

add_executable(train_resnet main.cpp)
target_link_libraries(train_resnet PRIVATE lockstep::data lockstep::dist)
