gc_add_program(bench-quantised SOURCES compare.c LIBRARIES groupcomm)
target_include_directories(bench-quantised PRIVATE ${PROJECT_SOURCE_DIR}/tests)
