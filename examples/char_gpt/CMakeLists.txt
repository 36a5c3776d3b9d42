cmake_minimum_required(VERSION 3.22...3.25)
project(char_gpt LANGUAGES CXX)

find_package(lockstep 0.1 REQUIRED)

add_executable(char_gpt main.cpp)
target_link_libraries(char_gpt PRIVATE lockstep::lockstep)
