# What `cmake --install` and `cpack` deliver, besides the programs. Every path is relative to the
# prefix, so an installed tree can be moved.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

get_target_property(modules lockstep INTERFACE_LINK_LIBRARIES)
list(TRANSFORM modules REPLACE "lockstep::" "")
install(TARGETS lockstep EXPORT lockstep-targets)
foreach(module IN LISTS modules)
  install(TARGETS lockstep_${module} EXPORT lockstep-targets
          INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(DIRECTORY ${module}/include/ TYPE INCLUDE FILES_MATCHING PATTERN *.h)
endforeach()

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/lockstep)
install(EXPORT lockstep-targets NAMESPACE lockstep:: DESTINATION ${package_folder})
write_basic_package_version_file(lockstep-config-version.cmake COMPATIBILITY SameMajorVersion)
configure_file(cmake/lockstep-config.cmake.in lockstep-config.cmake @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/lockstep-config.cmake cmake/Dependencies.cmake
              ${PROJECT_BINARY_DIR}/lockstep-config-version.cmake DESTINATION ${package_folder})
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/lockstep)
if(LOCKSTEP_HAS_OWN_GLOO)
  install(FILES ${gloo_SOURCE_DIR}/LICENSE DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/doc/lockstep
          RENAME LICENSE.gloo)
endif()

# A parent project makes its own packages.
if(NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()

set(CPACK_GENERATOR TGZ)
set(CPACK_PACKAGE_CONTACT "The Lockstep contributors")
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR})
set(CPACK_PACKAGE_FILE_NAME
    lockstep-${PROJECT_VERSION}-${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_STRIP_FILES ON)

find_program(DPKG_SHLIBDEPS_PROGRAM dpkg-shlibdeps)
if(DPKG_SHLIBDEPS_PROGRAM AND NOT LOCKSTEP_CONDA_PREFIX) # Debian does not have conda's libraries.
  list(APPEND CPACK_GENERATOR DEB)
endif()
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "The training programs, the launcher, and the C++ library with its CMake package.")
# dpkg-shlibdeps finds what the programs load. The list is what Dependencies.cmake looks for.
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
string(JOIN ", " CPACK_DEBIAN_PACKAGE_DEPENDS libarchive-dev "libcurl4-openssl-dev | libcurl-dev"
       libfmt-dev libjpeg-dev libpng-dev libssl-dev libtiff-dev libwebp-dev zlib1g-dev)
if(NOT LOCKSTEP_HAS_OWN_GLOO)
  string(APPEND CPACK_DEBIAN_PACKAGE_DEPENDS ", libgloo-dev")
endif()
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "cmake, g++, dataset-fashion-mnist")

include(CPack)
