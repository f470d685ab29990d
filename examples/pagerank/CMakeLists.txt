gc_add_program(gc-pagerank SOURCES pagerank.c LIBRARIES groupcomm)
