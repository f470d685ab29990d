gc_add_program(gc-info INSTALL SUMMARY "describe groupcomm's build, settings and topologies"
               SOURCES main.c network.c LIBRARIES groupcomm-internal)
