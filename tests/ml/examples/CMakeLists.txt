set(train ${CMAKE_CURRENT_SOURCE_DIR}/test_training.sh $<TARGET_FILE:gcrun>)
gc_add_test(examples.mlp COMMAND ${train} $<TARGET_FILE:gc-mlp> small 0.6 --epochs 2)
gc_add_test(examples.mlp.quantised
            COMMAND ${train} $<TARGET_FILE:gc-mlp> small 0.6 --epochs 2 --quantise)
gc_add_test(examples.sequence
            COMMAND ${train} $<TARGET_FILE:gc-sequence> small 0.5 --epochs 1 --batch 32)
gc_add_test(examples.mlp.full LABELS long TIMEOUT 900
            COMMAND ${train} $<TARGET_FILE:gc-mlp> full 0.87)
gc_add_test(examples.sequence.full LABELS long TIMEOUT 900
            COMMAND ${train} $<TARGET_FILE:gc-sequence> full 0.85)
gc_add_test(examples.mlp.repeats COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/test_repeats.sh
            $<TARGET_FILE:gcrun> $<TARGET_FILE:gc-mlp>)
