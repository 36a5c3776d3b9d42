# The lessons of docs/lessons. They use the public API alone, and are not installed.

# Their time is spent in the library, so optimising them would only slow the build.
if(NOT LOCKSTEP_SANITIZE)
  add_compile_options(-O0)
endif()

add_library(lockstep_lesson STATIC lesson.cpp)
target_link_libraries(lockstep_lesson PUBLIC lockstep::lockstep fmt::fmt PRIVATE lockstep_internal)

add_custom_target(lessons)
foreach(lesson 01_gradients 02_sharding 03_ring 04_overlap 05_validation 06_batch_norm 07_hangs
               08_same_bits 09_accumulation 10_sharded_optimizer 11_compression 12_scale)
  add_executable(${lesson} ${lesson}.cpp)
  target_link_libraries(${lesson} PRIVATE lockstep_lesson)
  add_dependencies(lessons ${lesson})
endforeach()
