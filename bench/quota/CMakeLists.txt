gc_add_program(bench-quota SOURCES uneven.c LIBRARIES groupcomm)
