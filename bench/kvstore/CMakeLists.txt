gc_add_program(bench-kvstore SOURCES push_pull.c LIBRARIES groupcomm-ml m)
gc_add_program(bench-kvstore-checkpoint SOURCES checkpoint.c LIBRARIES groupcomm-ml m)
gc_add_program(bench-kvstore-idle SOURCES idle.c LIBRARIES groupcomm-ml)
gc_add_program(bench-kvstore-sockets SOURCES sockets.c LIBRARIES groupcomm-ml m)
