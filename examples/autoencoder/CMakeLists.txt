cmake_minimum_required(VERSION 3.22...3.25)
project(autoencoder LANGUAGES CXX)

find_package(lockstep 0.1 REQUIRED)

add_executable(autoencoder main.cpp)
target_link_libraries(autoencoder PRIVATE lockstep::lockstep)
