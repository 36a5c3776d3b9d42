# Helpers that every module may use and that are not installed: tensor/internal.
add_library(lockstep_internal INTERFACE)
target_include_directories(lockstep_internal INTERFACE ${PROJECT_SOURCE_DIR}/tensor/internal)
target_link_libraries(lockstep_internal INTERFACE fmt::fmt)

# lockstep_add_module(NAME [USES module...] SOURCES file... [LIBRARIES target...])
#
# Defines lockstep::NAME. Its public headers are all that include/ holds, and SOURCES are in src/.
# A module sees the headers of the modules that it USES, and no others.
function(lockstep_add_module name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "USES;SOURCES;LIBRARIES")
  list(TRANSFORM arg_USES PREPEND lockstep::)
  list(TRANSFORM arg_SOURCES PREPEND src/)

  set(target lockstep_${name})
  add_library(${target} STATIC ${arg_SOURCES})
  add_library(lockstep::${name} ALIAS ${target})
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name})
  target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
                             PRIVATE src)
  target_compile_features(${target} PUBLIC cxx_std_20)
  target_link_libraries(
    ${target}
    PUBLIC ${arg_USES}
    PRIVATE $<BUILD_INTERFACE:lockstep_internal> fmt::fmt ${arg_LIBRARIES})
endfunction()
