foreach(example allreduce kmeans wordcount)
  gc_add_test(examples.${example} TIMEOUT 120
              COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/test_${example}.sh
                      $<TARGET_FILE:gcrun> $<TARGET_FILE:gc-${example}>)
endforeach()

gc_add_program(test.examples.pagerank-serial SOURCES pagerank_serial.c)
gc_add_program(test.examples.pagerank-sabotaged LIBRARIES groupcomm
               SOURCES sabotage.c ${PROJECT_SOURCE_DIR}/examples/pagerank/pagerank.c)
target_link_options(test.examples.pagerank-sabotaged PRIVATE
  LINKER:--wrap=gc_run,--wrap=gc_alltoall,--wrap=gc_allreduce
  LINKER:--wrap=gc_group_agree,--wrap=gc_group_poll)
gc_add_test(examples.pagerank TIMEOUT 120
            COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/test_pagerank.sh $<TARGET_FILE:gcrun>
                    $<TARGET_FILE:gc-pagerank> $<TARGET_FILE:test.examples.pagerank-sabotaged>
                    $<TARGET_FILE:test.examples.pagerank-serial>)
