# Fails if one of LIBRARIES calls a function of the C library whose bits differ between systems.
cmake_minimum_required(VERSION 3.22)

set(functions "exp(2|10|m1)?|log(2|10|1p)?|pow|a?(sin|cos|tan)(h|pi)?|sincos|atan2|cbrt|hypot")
string(APPEND functions "|erfc?|[lt]gamma")

execute_process(COMMAND ${NM} --print-file-name --undefined-only ${LIBRARIES}
                OUTPUT_VARIABLE symbols COMMAND_ERROR_IS_FATAL ANY)
if(NOT symbols MATCHES " U ")
  message(FATAL_ERROR "${NM} lists no symbols in ${LIBRARIES}")
endif()
string(REPLACE "\n" ";" calls "${symbols}")
list(FILTER calls INCLUDE REGEX " U (__|_ZGV.*_)?(${functions})[fl]?(_finite)?$")
# The report's axes and statistics reach no result, and a GPU has bits of its own.
list(FILTER calls EXCLUDE REGEX ":(axis|statistics|train_src_report_[a-z_]+)\\.cpp\\.o:|\\.cu\\.o:")
if(calls)
  list(JOIN calls "\n" calls)
  message(FATAL_ERROR "Use lockstep/internal/elementary.h in place of these:\n${calls}")
endif()
