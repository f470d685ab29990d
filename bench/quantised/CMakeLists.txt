gc_add_program(bench-quantised SOURCES compare.c LIBRARIES groupcomm)
