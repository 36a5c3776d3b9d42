set(drawing
    axis.cpp buckets.cpp comparison.cpp confusion.cpp curves.cpp html.cpp lanes.cpp line_chart.cpp
    overview.cpp report.cpp sharding.cpp text.cpp time_split.cpp timeline.cpp write.cpp)
add_library(lockstep_report STATIC ${drawing} run.cpp)
target_include_directories(lockstep_report PUBLIC ..)
target_link_libraries(lockstep_report PRIVATE lockstep::tensor lockstep_internal
                                              nlohmann_json::nlohmann_json)
# These are slow to optimise, and have little to do. Only the reading can take long.
set_property(SOURCE ${drawing} PROPERTY COMPILE_OPTIONS -O0)
set_property(SOURCE run.cpp PROPERTY COMPILE_OPTIONS -O1)
