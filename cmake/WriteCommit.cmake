# cmake -DSOURCE=folder -DOUTPUT=file -P WriteCommit.cmake
# Writes the source of source_commit(). It runs in every build, but leaves an equal file alone.

if(EXISTS ${SOURCE}/.git) # Otherwise git might describe a project around this one.
  execute_process(COMMAND git describe --always --dirty --abbrev=40 --exclude=*
                  WORKING_DIRECTORY ${SOURCE} OUTPUT_VARIABLE commit OUTPUT_STRIP_TRAILING_WHITESPACE
                  ERROR_QUIET)
endif()
if(NOT commit)
  set(commit unknown)
endif()
file(CONFIGURE OUTPUT ${OUTPUT} CONTENT [[
#include <string>

namespace lockstep::train {
std::string source_commit() { return "${commit}"; }
}
]])
