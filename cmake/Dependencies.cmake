# The libraries that the engine links to. The installed package includes this file too.

find_package(Threads REQUIRED)
find_package(fmt 8.1 REQUIRED)
find_package(Iconv REQUIRED)
find_package(ZLIB REQUIRED)
find_package(LibArchive REQUIRED)
find_package(CURL 7.66 REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(JPEG REQUIRED)
find_package(PNG 1.6 REQUIRED)
find_package(TIFF 4.2 REQUIRED)
if(LOCKSTEP_HAS_CUDA)
  find_package(CUDAToolkit REQUIRED QUIET)
endif()

# lockstep_find_library(NAME HEADER [REQUIRED])
#
# Defines lockstep::vendor_NAME. Gloo's own package file clashes with PyTorch's, and Debian has none
# for libwebp.
function(lockstep_find_library name header)
  if(TARGET lockstep::vendor_${name})
    return()
  endif()
  find_path(LOCKSTEP_${name}_INCLUDE_DIR ${header} ${ARGN})
  find_library(LOCKSTEP_${name}_LIBRARY ${name} ${ARGN})
  if(NOT LOCKSTEP_${name}_INCLUDE_DIR OR NOT LOCKSTEP_${name}_LIBRARY)
    return()
  endif()
  add_library(lockstep::vendor_${name} UNKNOWN IMPORTED)
  set_target_properties(
    lockstep::vendor_${name}
    PROPERTIES IMPORTED_LOCATION ${LOCKSTEP_${name}_LIBRARY}
               INTERFACE_INCLUDE_DIRECTORIES ${LOCKSTEP_${name}_INCLUDE_DIR})
endfunction()

lockstep_find_library(webp webp/decode.h REQUIRED)
lockstep_find_library(webpdemux webp/demux.h REQUIRED)
