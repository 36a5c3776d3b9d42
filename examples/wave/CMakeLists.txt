cmake_minimum_required(VERSION 3.22...3.25)
project(wave LANGUAGES CXX)

find_package(lockstep 0.1 REQUIRED)

add_executable(wave main.cpp)
target_link_libraries(wave PRIVATE lockstep::lockstep)
