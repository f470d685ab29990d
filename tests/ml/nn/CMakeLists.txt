foreach(name layers rnn attention)
  gc_add_device_test(${name} SOURCES differences.c)
endforeach()

# These load the library into the python3 on PATH, which a sanitizer's runtime would not survive.
if(NOT GC_SANITIZE)
  set(compare ${CMAKE_CURRENT_SOURCE_DIR}/pytorch/run $<TARGET_FILE:groupcomm-ml>)
  gc_add_test(ml.nn.pytorch TIMEOUT 600 LABELS long COMMAND ${compare} cpu)
  gc_add_gpu_test(ml.nn.pytorch.gpu groupcomm-cuda LABELS long pytorch COMMAND ${compare} gpu)
endif()
