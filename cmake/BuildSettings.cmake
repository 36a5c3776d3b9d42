# Compiler settings for Lockstep's own targets. None of them reaches a project that links to it.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
  endif()
  find_program(CCACHE_PROGRAM ccache)
  if(CCACHE_PROGRAM AND NOT DEFINED CMAKE_CXX_COMPILER_LAUNCHER)
    set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE_PROGRAM})
  endif()
elseif(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  # A parent project that names no build type would otherwise get an unoptimised engine.
  add_compile_options(-O2)
endif()

# Left to itself, each compiler fuses other multiplications and additions, which changes bits.
set(flags -Wall -Wextra -Wpedantic -Wshadow -Wnon-virtual-dtor -fno-fast-math -ffp-contract=off -fno-math-errno
          -fno-semantic-interposition)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # GCC 12 reports overlaps that cannot happen inside std::string (GCC bug 105329).
  list(APPEND flags -Wno-restrict)
endif()
if(LOCKSTEP_WERROR)
  list(APPEND flags -Werror)
endif()
if(LOCKSTEP_SANITIZE)
  list(APPEND flags -fsanitize=${LOCKSTEP_SANITIZE} -fno-sanitize-recover=all
       -fno-omit-frame-pointer)
  add_compile_definitions(LOCKSTEP_SANITIZED)
  add_link_options(-fsanitize=${LOCKSTEP_SANITIZE})
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${flags}>")
