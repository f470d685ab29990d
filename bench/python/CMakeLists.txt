gc_add_program(bench-kvstore-steps SOURCES steps.c LIBRARIES groupcomm-ml)
