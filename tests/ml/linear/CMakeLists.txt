gc_add_cmocka_test(passes LIBRARIES groupcomm-ml-internal)
gc_add_cmocka_test(model LIBRARIES groupcomm-ml test-scratch)
gc_add_cmocka_test(trainer LIBRARIES test-job groupcomm-ml test-scratch)
gc_add_gpu_test(ml.linear.trainer.gpu groupcomm-cuda
                COMMAND $<TARGET_FILE:test.ml.linear.trainer> gpu)
if(TARGET cuda-stand-in)
  set(on_gpu COMMAND test.ml.linear.trainer gpu)
  gc_add_module_test(ml.linear.trainer.stand-in cuda-stand-in ${on_gpu})
  gc_add_module_test(ml.linear.trainer.guarded.stand-in cuda-stand-in LABELS long TIMEOUT 900
                     ENVIRONMENT STAND_IN_GUARD=1 ${on_gpu})
endif()
