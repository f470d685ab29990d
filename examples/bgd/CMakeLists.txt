gc_add_program(gc-bgd INSTALL SUMMARY "train a linear model across tasks"
               SOURCES lambdas.c main.c options.c outputs.c report.c sabotage.c
               LIBRARIES groupcomm-ml PkgConfig::jansson m)
