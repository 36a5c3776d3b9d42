# Gloo, stb_image and toml++ are small, and many systems lack them. Each is taken from the system if
# it is there. Otherwise a pinned release is downloaded and compiled into Lockstep.

include(FetchContent)

# Unpacks the archive, or LOCKSTEP_NAME_ARCHIVE in its place, and sets NAME_SOURCE_DIR.
function(lockstep_fetch name url sha256)
  set(LOCKSTEP_${name}_ARCHIVE "" CACHE FILEPATH "Source archive to use if ${name} is not installed")
  if(LOCKSTEP_${name}_ARCHIVE)
    set(source URL ${LOCKSTEP_${name}_ARCHIVE})
  else()
    set(source URL ${url} URL_HASH SHA256=${sha256} INACTIVITY_TIMEOUT 60)
    string(TOUPPER FETCHCONTENT_SOURCE_DIR_${name} own_folder)
    if(NOT ${own_folder} AND NOT EXISTS ${FETCHCONTENT_BASE_DIR}/${name}-src/LICENSE)
      message(NOTICE "${name} is not installed, so it is downloaded from ${url}\n"
                     "Without a network, bring that file and pass -DLOCKSTEP_${name}_ARCHIVE=FILE")
    endif()
  endif()
  # Naming a folder that does not exist keeps the library's own CMake project out of ours.
  FetchContent_Declare(${name} ${source} SOURCE_SUBDIR sources-only)
  FetchContent_MakeAvailable(${name})
  set(${name}_SOURCE_DIR ${${name}_SOURCE_DIR} PARENT_SCOPE)
endfunction()

# Only Gloo's TCP transport is compiled, since the collectives are our own.
function(lockstep_compile_gloo source)
  set(GLOO_VERSION_MAJOR 0)
  set(GLOO_VERSION_MINOR 5)
  set(GLOO_VERSION_PATCH 0)
  set(GLOO_HAVE_TRANSPORT_TCP 1)
  configure_file(${source}/gloo/config.h.in gloo-config/gloo/config.h)

  file(GLOB files ${source}/gloo/common/*.cc ${source}/gloo/transport/*.cc
       ${source}/gloo/transport/tcp/*.cc)
  list(FILTER files EXCLUDE REGEX "/win\\.cc$")
  add_library(lockstep_gloo OBJECT ${files} ${source}/gloo/context.cc
                                   ${source}/gloo/rendezvous/context.cc ${source}/gloo/rendezvous/store.cc)
  target_include_directories(lockstep_gloo SYSTEM PUBLIC ${source} ${PROJECT_BINARY_DIR}/gloo-config)
  set_target_properties(lockstep_gloo PROPERTIES CXX_STANDARD 17 CXX_EXTENSIONS ON)
  # Gloo counts on headers that GCC 13 and later no longer bring in by the way.
  target_compile_options(lockstep_gloo PRIVATE -w -O2 "SHELL:-include cstdint" "SHELL:-include array")
endfunction()

lockstep_find_library(gloo gloo/context.h)
if(TARGET lockstep::vendor_gloo)
  set(LOCKSTEP_HAS_OWN_GLOO OFF)
else()
  set(LOCKSTEP_HAS_OWN_GLOO ON)
  lockstep_fetch(
    gloo https://github.com/pytorch/gloo/archive/5354032ea08eadd7fc4456477f7f7c6308818509.tar.gz
    5759a06e6c8863c58e8ceadeb56f7c701fec89b2559ba33a103a447207bf69c7)
  lockstep_compile_gloo(${gloo_SOURCE_DIR})
endif()

add_library(lockstep_stb INTERFACE)
find_path(LOCKSTEP_stb_INCLUDE_DIR stb_image.h PATH_SUFFIXES stb)
if(LOCKSTEP_stb_INCLUDE_DIR)
  target_include_directories(lockstep_stb SYSTEM INTERFACE ${LOCKSTEP_stb_INCLUDE_DIR})
else()
  lockstep_fetch(
    stb https://github.com/nothings/stb/archive/5c205738c191bcb0abc65c4febfa9bd25ff35234.tar.gz
    cfeab9f800961882d6d22ddf36e965523b33002f4f937de08321304c9ba72af3)
  target_include_directories(lockstep_stb SYSTEM INTERFACE ${stb_SOURCE_DIR})
endif()

# A parent project that wants no programs and lacks the trainer's headers gets the engine alone.
find_package(CLI11 2.1 QUIET)
find_package(nlohmann_json 3.9 QUIET)
find_package(tomlplusplus 3 QUIET)
if(NOT LOCKSTEP_BUILD_APPS AND NOT (CLI11_FOUND AND nlohmann_json_FOUND AND tomlplusplus_FOUND))
  set(LOCKSTEP_HAS_TRAIN OFF)
  message(STATUS "Leaving out lockstep::train, which needs CLI11, nlohmann_json and toml++")
else()
  set(LOCKSTEP_HAS_TRAIN ON)
  find_package(CLI11 2.1 REQUIRED)
  find_package(nlohmann_json 3.9 REQUIRED)
  # Only its headers, so that the users of an installed Lockstep need none of these three.
  add_library(lockstep_toml INTERFACE)
  if(tomlplusplus_FOUND)
    target_include_directories(
      lockstep_toml SYSTEM
      INTERFACE $<TARGET_PROPERTY:tomlplusplus::tomlplusplus,INTERFACE_INCLUDE_DIRECTORIES>)
  else()
    lockstep_fetch(
      tomlplusplus https://github.com/marzer/tomlplusplus/archive/refs/tags/v3.4.0.tar.gz
      8517f65938a4faae9ccf8ebb36631a38c1cadfb5efa85d9a72e15b9e97d25155)
    target_include_directories(lockstep_toml SYSTEM INTERFACE ${tomlplusplus_SOURCE_DIR}/include)
  endif()
endif()
