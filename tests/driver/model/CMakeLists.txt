if(GC_SANITIZE)
  return()
endif()

# gc_add_model_test(NAME [LONG] [VIOLATES property] [REACHES mark ...] WITH macro ...)
function(gc_add_model_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg LONG VIOLATES "REACHES;WITH")
  list(TRANSFORM arg_REACHES PREPEND "--reaches;")
  if(arg_VIOLATES)
    set(violates --violates ${arg_VIOLATES} ORDERLY)
  endif()
  if(arg_LONG)
    set(options LABELS long TIMEOUT 900)
  endif()
  gc_add_test(driver.model.${name} ${options}
              COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check ${arg_REACHES} ${violates} ${arg_WITH})
endfunction()

gc_add_model_test(kills REACHES takeover comeback alone WITH CLAIMS=2 KILLS=4 SPLIT)
gc_add_model_test(lease REACHES takeover ballot tie alone
                  WITH CLAIMS=1 KILLS=2 SILENCES=2 SUSPECTS=2)
gc_add_model_test(rivals REACHES takeover comeback ballot tie lift
                  WITH CLAIMS=2 SILENCES=3 SUSPECTS=2)
gc_add_model_test(bars REACHES takeover joint WITH CLAIMS=2 SILENCES=2 SUSPECTS=2 VIEWS=1)
gc_add_model_test(swap REACHES takeover spare joint
                  WITH CLAIMS=1 KILLS=1 SILENCES=1 SUSPECTS=2 VIEWS=1 SPARE=1 DROP=1)
gc_add_model_test(progress.kills REACHES alone spare WITH PROGRESS KILLS=4 SPARE=1)
gc_add_model_test(progress.silence REACHES ballot tie WITH PROGRESS SILENCES=2 RACES=1)

gc_add_model_test(bug.late_refusal VIOLATES one_history
                  WITH BUG_LATE_REFUSAL CLAIMS=1 KILLS=2 SILENCES=2 SUSPECTS=2)
gc_add_model_test(bug.claimant_tie VIOLATES one_goes_on
                  WITH BUG_CLAIMANT_TIE CLAIMS=1 SILENCES=3 SUSPECTS=2)
gc_add_model_test(bug.early_release VIOLATES one_history WITH BUG_EARLY_RELEASE CLAIMS=1 KILLS=2)
gc_add_model_test(bug.lead_unsettled VIOLATES one_history
                  WITH BUG_LEAD_UNSETTLED CLAIMS=1 KILLS=2 VIEWS=1 SPARE=1 DROP=1)
gc_add_model_test(bug.stale_acks VIOLATES one_history WITH BUG_STALE_ACKS CLAIMS=2 KILLS=2)
gc_add_model_test(bug.gone_not_barred VIOLATES one_history
                  WITH BUG_GONE_NOT_BARRED CLAIMS=2 SILENCES=2 SUSPECTS=2 VIEWS=1)
gc_add_model_test(bug.old_votes VIOLATES one_goes_on WITH BUG_OLD_VOTES CLAIMS=1 SILENCES=3)
gc_add_model_test(bug.early_lift VIOLATES one_goes_on
                  WITH BUG_EARLY_LIFT CLAIMS=2 SILENCES=3 SUSPECTS=2)
gc_add_model_test(bug.shared_term VIOLATES one_leader_a_term WITH BUG_SHARED_TERM CLAIMS=2)
gc_add_model_test(bug.no_inherited_lease VIOLATES somebody_goes_on
                  WITH BUG_NO_INHERITED_LEASE PROGRESS KILLS=4)
gc_add_model_test(bug.one_view LONG VIOLATES one_goes_on
                  WITH BUG_ONE_VIEW CLAIMS=1 SILENCES=4 VIEWS=1)

gc_add_model_test(long.shrink LONG REACHES joint alone WITH CLAIMS=1 SILENCES=4 VIEWS=1)
gc_add_model_test(long.swap LONG REACHES spare joint comeback
                  WITH CLAIMS=2 SILENCES=2 SUSPECTS=2 VIEWS=1 SPARE=1 DROP=1)
gc_add_model_test(long.views LONG REACHES spare WITH CLAIMS=2 KILLS=3 VIEWS=2 SPARE=1 DROP=1)
gc_add_model_test(long.claims LONG REACHES comeback WITH CLAIMS=3 SILENCES=3 SUSPECTS=2)
gc_add_model_test(long.split LONG REACHES ballot WITH CLAIMS=2 KILLS=1 SILENCES=2 SUSPECTS=2 SPLIT)
gc_add_model_test(long.standbys LONG REACHES ballot WITH STANDBYS=3 CLAIMS=2 SILENCES=2 SUSPECTS=3)
gc_add_model_test(long.join LONG REACHES joint
                  WITH TASKS=5 LATE=1 CLAIMS=1 SILENCES=3 SUSPECTS=2 VIEWS=1)
gc_add_model_test(long.progress LONG REACHES ballot WITH PROGRESS TASKS=5 KILLS=1 SILENCES=2)
