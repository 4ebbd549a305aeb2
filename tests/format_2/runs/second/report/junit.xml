<?xml version='1.0' encoding='utf-8'?>
<testsuites name="second" tests="36" failures="0" errors="0">
  <testsuite name="second.audit" tests="36" failures="0" errors="0" skipped="5">
    <testcase classname="second.audit" name="gaps">
      <system-out>note: Gaps in training, validation and test rows: km (4, 1, 4). They are filled from training rows alone. Say how they arise under task.missingness.</system-out>
    </testcase>
    <testcase classname="second.audit" name="conflicting_targets">
      <system-out>note: 2 training rows share their features with a row whose minutes differs. On them no model can have an MAE below 1.900 min. If they should agree, mend them; if something tells them apart, add it as a feature.</system-out>
    </testcase>
    <testcase classname="second.audit" name="units_and_ranges">
      <system-out>note: No range is declared for km or minutes. A range catches impossible values, in these rows and in those that you predict later.</system-out>
    </testcase>
    <testcase classname="second.audit" name="task_facts">
      <system-out>note: The task does not state unit, predicted_at, population, provenance or missingness, which no check can find out. Say each in your own words under task; the report quotes them.</system-out>
    </testcase>
    <testcase classname="second.audit" name="unique_ids">
      <system-out>Every row has an id of its own.</system-out>
    </testcase>
    <testcase classname="second.audit" name="disjoint_splits">
      <system-out>No id or group lies in two splits.</system-out>
    </testcase>
    <testcase classname="second.audit" name="totals">
      <system-out>No row was found to sum up others.</system-out>
    </testcase>
    <testcase classname="second.audit" name="types">
      <system-out>Every value has its column's type.</system-out>
    </testcase>
    <testcase classname="second.audit" name="target_leak">
      <system-out>No sum or product of features rebuilds the target. Partial leaks would not show.</system-out>
    </testcase>
    <testcase classname="second.audit" name="derived_from_target">
      <system-out>No feature was found to come from a category's or later targets.</system-out>
    </testcase>
    <testcase classname="second.audit" name="hidden_groups">
      <system-out>No column was found to group rows across the split.</system-out>
    </testcase>
    <testcase classname="second.audit" name="hidden_time_order">
      <system-out>Later rows are not markedly harder to predict than random ones.</system-out>
    </testcase>
    <testcase classname="second.audit" name="copied_rows">
      <system-out>No held-out row was found to be a copy of an earlier one.</system-out>
    </testcase>
    <testcase classname="second.audit" name="near_copies">
      <system-out>No model was found to gain by recalling near copies across the split.</system-out>
    </testcase>
    <testcase classname="second.audit" name="interpolated_rows">
      <system-out>Rows were not found to lie on straight lines between others.</system-out>
    </testcase>
    <testcase classname="second.audit" name="placeholder_targets">
      <system-out>No common target was found to stand in for unknown ones.</system-out>
    </testcase>
    <testcase classname="second.audit" name="sentinel">
      <system-out>No extreme value recurs like a mark for a gap.</system-out>
    </testcase>
    <testcase classname="second.audit" name="wild_targets">
      <system-out>No few targets lie far from all the others.</system-out>
    </testcase>
    <testcase classname="second.audit" name="strong_feature">
      <system-out>No other feature alone nearly orders the target.</system-out>
    </testcase>
    <testcase classname="second.audit" name="id_as_feature">
      <system-out>No feature looks like an id.</system-out>
    </testcase>
    <testcase classname="second.audit" name="small_splits">
      <system-out>Each split has 30 units or more.</system-out>
    </testcase>
    <testcase classname="second.audit" name="rows_left_out">
      <system-out>No row was left out.</system-out>
    </testcase>
    <testcase classname="second.audit" name="drift">
      <system-out>Validation rows resemble training rows, column by column.</system-out>
    </testcase>
    <testcase classname="second.audit" name="unseen_levels">
      <system-out>Few validation rows, if any, have a level that training lacks.</system-out>
    </testcase>
    <testcase classname="second.audit" name="case_variants">
      <system-out>No two levels differ only in case.</system-out>
    </testcase>
    <testcase classname="second.audit" name="empty_column">
      <system-out>Every feature has values in training.</system-out>
    </testcase>
    <testcase classname="second.audit" name="constant_column">
      <system-out>The target and every feature vary in training.</system-out>
    </testcase>
    <testcase classname="second.audit" name="stray_value">
      <system-out>No lone value lies far from the rest of a column without a range.</system-out>
    </testcase>
    <testcase classname="second.audit" name="new_gaps">
      <system-out>Held-out rows have no gaps of a kind that training lacks.</system-out>
    </testcase>
    <testcase classname="second.audit" name="repeated_rows">
      <system-out>No row repeats another of its split.</system-out>
    </testcase>
    <testcase classname="second.audit" name="after_columns">
      <system-out>No column is declared as known only after the prediction.</system-out>
    </testcase>
    <testcase classname="second.audit" name="time_order">
      <skipped message="no column is the time" />
    </testcase>
    <testcase classname="second.audit" name="ranges">
      <skipped message="no column has a range" />
    </testcase>
    <testcase classname="second.audit" name="missing_groups">
      <skipped message="no group decides the split" />
    </testcase>
    <testcase classname="second.audit" name="group_spellings">
      <skipped message="no group of text decides the split" />
    </testcase>
    <testcase classname="second.audit" name="groups_over_time">
      <skipped message="the study does not have both a group and a time" />
    </testcase>
  </testsuite>
</testsuites>
