# The exercises and their grader, which scripts/grade builds and runs. Nothing here is installed.

# Debuggable, quick to compile, and an index out of range stops the program.
add_compile_options(-Og -UNDEBUG)
add_compile_definitions(_GLIBCXX_ASSERTIONS)

add_library(course STATIC 09_lenet/fashion_mnist.cpp)
target_include_directories(course PUBLIC .)
target_link_libraries(course PUBLIC lockstep::dist lockstep::data fmt::fmt)

add_library(grader STATIC grader/averaging.cpp grader/call.cpp grader/compare.cpp grader/grader.cpp
                          grader/probe_model.cpp grader/simulation.cpp)
target_include_directories(grader PUBLIC grader)
target_link_libraries(grader PUBLIC course lockstep_internal)
target_compile_options(grader PUBLIC -O0)

# lockstep_add_exercise(NAME [exercise that it builds on]...)
#
# Defines grade_NAME, and grade_solution_NAME for the worked solution. Each answer is an object of
# its own, which only its users build. So one that does not compile stops nothing else.
function(lockstep_add_exercise name)
  string(SUBSTRING ${name} 3 -1 topic)
  add_library(answer_${name} OBJECT EXCLUDE_FROM_ALL ${name}/${topic}.cpp)
  target_compile_options(answer_${name} PRIVATE -g -Wno-error -Wno-unused-parameter
                                                $<$<CXX_COMPILER_ID:Clang>:-Wno-unused-private-field>)
  add_library(solution_${name} OBJECT solutions/${name}.cpp)
  add_library(checks_${name} OBJECT grader/checks/${name}.cpp)
  target_link_libraries(answer_${name} PUBLIC course)
  target_link_libraries(solution_${name} PUBLIC course)
  target_link_libraries(checks_${name} PUBLIC grader)

  list(JOIN ARGN " " earlier)
  file(CONFIGURE OUTPUT ${name}.uses CONTENT "@earlier@\n" @ONLY) # For scripts/grade.
  list(TRANSFORM ARGN PREPEND answer_ OUTPUT_VARIABLE earlier_answers)
  list(TRANSFORM ARGN PREPEND solution_ OUTPUT_VARIABLE earlier_solutions)
  add_executable(grade_${name} EXCLUDE_FROM_ALL)
  target_link_libraries(grade_${name} PRIVATE answer_${name} ${earlier_answers} checks_${name})
  add_executable(grade_solution_${name})
  target_link_libraries(grade_solution_${name} PRIVATE solution_${name} ${earlier_solutions}
                                                       checks_${name})
endfunction()

set(parts 01_sampler 02_averaging 03_ring 04_buckets 05_overlap 06_validation 07_sharded_optimizer
          08_compression)
lockstep_add_exercise(01_sampler)
lockstep_add_exercise(02_averaging)
lockstep_add_exercise(03_ring)
lockstep_add_exercise(04_buckets)
lockstep_add_exercise(05_overlap 02_averaging 04_buckets)
lockstep_add_exercise(06_validation 02_averaging)
lockstep_add_exercise(07_sharded_optimizer 04_buckets)
lockstep_add_exercise(08_compression)
lockstep_add_exercise(09_lenet ${parts})

# The last exercise as a program of its own.
foreach(kind answer solution)
  list(TRANSFORM parts PREPEND ${kind}_ OUTPUT_VARIABLE objects)
  add_executable(${kind}_ddp EXCLUDE_FROM_ALL 09_lenet/main.cpp)
  target_link_libraries(${kind}_ddp PRIVATE ${kind}_09_lenet ${objects})
endforeach()
set_target_properties(answer_ddp PROPERTIES OUTPUT_NAME my_ddp)
