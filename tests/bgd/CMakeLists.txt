foreach(suite training files failures fashion)
  set(labels "")
  if(suite STREQUAL fashion)
    set(labels long)
  endif()
  gc_add_test(bgd.${suite} TIMEOUT 600 LABELS ${labels}
              ENVIRONMENT PROGRAMS=$<TARGET_FILE_DIR:gc-bgd>
              COMMAND python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/test_${suite}.py)
endforeach()
# The system's own Python, for which scikit-learn is installed.
gc_add_test(bgd.peers TIMEOUT 600
            ENVIRONMENT PROGRAMS=$<TARGET_FILE_DIR:gc-bgd> OPENBLAS_NUM_THREADS=1
            COMMAND /usr/bin/python3 -B ${CMAKE_CURRENT_SOURCE_DIR}/test_peers.py)
