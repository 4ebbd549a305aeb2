<?xml version='1.0' encoding='utf-8'?>
<testsuites name="claims" tests="37" failures="0" errors="0">
  <testsuite name="claims.audit" tests="37" failures="0" errors="0" skipped="5">
    <testcase classname="claims.audit" name="rows_left_out">
      <system-out>note: 30 rows were left out because they are sealed as the reserve. The result says nothing about such rows.</system-out>
    </testcase>
    <testcase classname="claims.audit" name="repeated_rows">
      <system-out>note: 19 rows repeat another in the same split. If they are copies, and not separate events, remove them from the file: each counts in full.</system-out>
    </testcase>
    <testcase classname="claims.audit" name="conflicting_targets">
      <system-out>note: 2 training rows share their features with a row whose claims differs. On them no model can have an MAE below 1.000. If they should agree, mend them; if something tells them apart, add it as a feature.</system-out>
    </testcase>
    <testcase classname="claims.audit" name="units_and_ranges">
      <system-out>note: No unit is declared for age or claims. No range is declared for age or claims. A range catches impossible values, in these rows and in those that you predict later.</system-out>
    </testcase>
    <testcase classname="claims.audit" name="task_facts">
      <system-out>note: The task does not state unit, predicted_at, population, provenance or missingness, which no check can find out. Say each in your own words under task; the report quotes them.</system-out>
    </testcase>
    <testcase classname="claims.audit" name="unique_ids">
      <system-out>Every row has an id of its own.</system-out>
    </testcase>
    <testcase classname="claims.audit" name="disjoint_splits">
      <system-out>No id or group lies in two splits.</system-out>
    </testcase>
    <testcase classname="claims.audit" name="totals">
      <system-out>No row was found to sum up others.</system-out>
    </testcase>
    <testcase classname="claims.audit" name="types">
      <system-out>Every value has its column's type.</system-out>
    </testcase>
    <testcase classname="claims.audit" name="open_questions">
      <system-out>No question is listed under answers.open.</system-out>
    </testcase>
    <testcase classname="claims.audit" name="target_leak">
      <system-out>No few features were found to rebuild the target. Partial leaks would not show.</system-out>
    </testcase>
    <testcase classname="claims.audit" name="derived_from_target">
      <system-out>No feature was found to be made from targets.</system-out>
    </testcase>
    <testcase classname="claims.audit" name="hidden_groups">
      <system-out>No id or trait was found to group rows across the split.</system-out>
    </testcase>
    <testcase classname="claims.audit" name="hidden_time_order">
      <system-out>No order was found along which later rows are markedly harder.</system-out>
    </testcase>
    <testcase classname="claims.audit" name="copied_rows">
      <system-out>No held-out row was found to be a copy of an earlier one.</system-out>
    </testcase>
    <testcase classname="claims.audit" name="near_copies">
      <system-out>No model was found to gain by recalling near copies across the split.</system-out>
    </testcase>
    <testcase classname="claims.audit" name="close_neighbours">
      <system-out>No model was found to gain by recalling neighbours in a clump or a path.</system-out>
    </testcase>
    <testcase classname="claims.audit" name="placeholder_targets">
      <system-out>No common target was found to stand in for unknown ones.</system-out>
    </testcase>
    <testcase classname="claims.audit" name="sentinel">
      <system-out>No extreme value recurs like a missing code.</system-out>
    </testcase>
    <testcase classname="claims.audit" name="wild_targets">
      <system-out>No few targets lie far from all the others.</system-out>
    </testcase>
    <testcase classname="claims.audit" name="strong_feature">
      <system-out>No other feature alone nearly orders the target.</system-out>
    </testcase>
    <testcase classname="claims.audit" name="id_as_feature">
      <system-out>No feature looks like an id.</system-out>
    </testcase>
    <testcase classname="claims.audit" name="small_splits">
      <system-out>Each split has 30 units or more.</system-out>
    </testcase>
    <testcase classname="claims.audit" name="drift">
      <system-out>Validation rows resemble training rows, column by column.</system-out>
    </testcase>
    <testcase classname="claims.audit" name="unseen_levels">
      <system-out>Few validation rows, if any, have a level that training lacks.</system-out>
    </testcase>
    <testcase classname="claims.audit" name="case_variants">
      <system-out>No two levels differ only in case.</system-out>
    </testcase>
    <testcase classname="claims.audit" name="empty_column">
      <system-out>Every feature has values in training.</system-out>
    </testcase>
    <testcase classname="claims.audit" name="constant_column">
      <system-out>The target and every feature vary in training.</system-out>
    </testcase>
    <testcase classname="claims.audit" name="stray_value">
      <system-out>No lone value lies far from the rest of a column without a range.</system-out>
    </testcase>
    <testcase classname="claims.audit" name="new_gaps">
      <system-out>Held-out rows lack no values that training rows have.</system-out>
    </testcase>
    <testcase classname="claims.audit" name="gaps">
      <system-out>No feature has missing values in training.</system-out>
    </testcase>
    <testcase classname="claims.audit" name="after_columns">
      <system-out>No column is declared as known only after the prediction.</system-out>
    </testcase>
    <testcase classname="claims.audit" name="time_order">
      <skipped message="no column is the time" />
    </testcase>
    <testcase classname="claims.audit" name="ranges">
      <skipped message="no column has a range" />
    </testcase>
    <testcase classname="claims.audit" name="missing_groups">
      <skipped message="no group decides the split" />
    </testcase>
    <testcase classname="claims.audit" name="group_spellings">
      <skipped message="no group of text decides the split" />
    </testcase>
    <testcase classname="claims.audit" name="groups_over_time">
      <skipped message="the study does not have both a group and a time" />
    </testcase>
  </testsuite>
</testsuites>
