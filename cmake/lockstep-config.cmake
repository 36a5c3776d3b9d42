# find_package(lockstep) defines lockstep::lockstep, and a target for each module.

# The modules are static libraries, so their users link to all that they depend on.
include("${CMAKE_CURRENT_LIST_DIR}/Dependencies.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/lockstep-targets.cmake")

foreach(lockstep_component IN LISTS lockstep_FIND_COMPONENTS)
  if(TARGET lockstep::${lockstep_component})
    set(lockstep_${lockstep_component}_FOUND TRUE)
  elseif(lockstep_FIND_REQUIRED_${lockstep_component})
    set(lockstep_FOUND FALSE)
    set(lockstep_NOT_FOUND_MESSAGE "Lockstep has no module named ${lockstep_component}")
  endif()
endforeach()
