# The last exercise needs Fashion-MNIST, and a learner's skeletons change. .ci/exercises has those.
foreach(exercise 01_sampler 02_averaging 03_ring 04_buckets 05_overlap 06_validation
                 07_sharded_optimizer 08_compression)
  add_test(NAME exercises.${exercise}.solution COMMAND grade_solution_${exercise})
  set_tests_properties(exercises.${exercise}.solution PROPERTIES LABELS exercises TIMEOUT 300)
endforeach()

# Some of the mistakes are just what a sanitizer stops.
if(LOCKSTEP_SANITIZE)
  return()
endif()

# They are built only when they are tested.
add_custom_target(mistakes)
add_test(NAME exercises.build_mistakes COMMAND ${CMAKE_COMMAND} --build ${PROJECT_BINARY_DIR}
                                               --parallel 2 --target mistakes)
set_tests_properties(exercises.build_mistakes PROPERTIES LABELS exercises TIMEOUT 1200 RUN_SERIAL ON
                                                         FIXTURES_SETUP mistakes)

# mistake(NAME OLD NEW [OLD NEW]... PROBLEM CAUSE)
#
# Plants a mistake in the solution of ${exercise}, by replacing text. The grader must then fail with
# the regular expression PROBLEM, and give CAUSE as the likely mistake.
function(mistake name)
  set(solution ${PROJECT_SOURCE_DIR}/exercises/solutions/${exercise}.cpp)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${solution})
  file(READ ${solution} code)
  math(EXPR cause "${ARGC} - 1")
  math(EXPR problem "${ARGC} - 2")
  math(EXPR last_old "${ARGC} - 4")
  foreach(old RANGE 1 ${last_old} 2)
    math(EXPR new "${old} + 1")
    string(FIND "${code}" "${ARGV${old}}" position)
    string(REPLACE "${ARGV${old}}" "${ARGV${new}}" code "${code}")
    if(position EQUAL -1)
      string(APPEND code "#error The solution lacks the text that the mistake ${name} replaces.\n")
    endif()
  endforeach()

  set(target mistake_${exercise}_${name})
  file(CONFIGURE OUTPUT ${target}.cpp CONTENT "@code@" @ONLY)
  add_executable(${target} EXCLUDE_FROM_ALL ${CMAKE_CURRENT_BINARY_DIR}/${target}.cpp)
  get_target_property(libraries grade_solution_${exercise} LINK_LIBRARIES)
  list(REMOVE_ITEM libraries solution_${exercise})
  target_link_libraries(${target} PRIVATE ${libraries})
  target_compile_options(${target} PRIVATE -O0 -w)
  target_compile_definitions(${target} PRIVATE _GLIBCXX_ASSERTIONS)
  target_link_options(${target} PRIVATE -s)
  add_dependencies(mistakes ${target})

  add_test(NAME exercises.${exercise}.${name} COMMAND ${target})
  set_tests_properties(
    exercises.${exercise}.${name}
    PROPERTIES LABELS exercises TIMEOUT 300 FIXTURES_REQUIRED mistakes PASS_REGULAR_EXPRESSION
               "  FAIL  .*${ARGV${problem}}.*Likely mistake: [^\n]*${ARGV${cause}}")
endfunction()

include(mistakes.cmake)
