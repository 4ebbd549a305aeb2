<?xml version='1.0' encoding='utf-8'?>
<testsuites name="no_id" tests="28" failures="0" skipped="9">
  <testsuite name="no_id.audit" tests="28" failures="0" skipped="9">
    <testcase classname="no_id.audit" name="small_splits">
      <system-out>warning: Fewer than 30 independent units support no precise conclusion: validation has 30 rows in 28 units and test has 30 rows in 28 units. Gather more, or change data.sizes. With folds under selection, the choice rests on more rows.</system-out>
    </testcase>
    <testcase classname="no_id.audit" name="gaps">
      <system-out>note: Gaps in training, validation and test rows: note (22, 11, 4). They are filled from training rows alone. Say how they arise under task.missingness.</system-out>
    </testcase>
    <testcase classname="no_id.audit" name="repeated_rows">
      <system-out>note: 20 rows repeat another in the same split. If they are copies, and not separate events, remove them from the file: each counts in full.</system-out>
    </testcase>
    <testcase classname="no_id.audit" name="conflicting_targets">
      <system-out>note: 8 training rows share their features with a row whose minutes differs. On them no model can have an MAE below 0.8750 min. If they should agree, mend them; if something tells them apart, add it as a feature.</system-out>
    </testcase>
    <testcase classname="no_id.audit" name="units_and_ranges">
      <system-out>note: No range is declared for km, kg or minutes. A range catches impossible values, in these rows and in those that you predict later.</system-out>
    </testcase>
    <testcase classname="no_id.audit" name="task_facts">
      <system-out>note: The task does not state population, provenance or missingness, which no check can find out. Say each in your own words under task; the report quotes them.</system-out>
    </testcase>
    <testcase classname="no_id.audit" name="types">
      <system-out>Every value has its column's type.</system-out>
    </testcase>
    <testcase classname="no_id.audit" name="copied_rows">
      <system-out>No held-out row was found to be a copy of an earlier one.</system-out>
    </testcase>
    <testcase classname="no_id.audit" name="sentinel">
      <system-out>No extreme value recurs like a mark for a gap.</system-out>
    </testcase>
    <testcase classname="no_id.audit" name="id_as_feature">
      <system-out>No feature looks like an id.</system-out>
    </testcase>
    <testcase classname="no_id.audit" name="rows_left_out">
      <system-out>No row was left out.</system-out>
    </testcase>
    <testcase classname="no_id.audit" name="drift">
      <system-out>Validation rows resemble training rows, column by column.</system-out>
    </testcase>
    <testcase classname="no_id.audit" name="unseen_levels">
      <system-out>Few validation rows, if any, have a level that training lacks.</system-out>
    </testcase>
    <testcase classname="no_id.audit" name="case_variants">
      <system-out>No two levels differ only in case.</system-out>
    </testcase>
    <testcase classname="no_id.audit" name="empty_column">
      <system-out>Every feature has values in training.</system-out>
    </testcase>
    <testcase classname="no_id.audit" name="constant_column">
      <system-out>The target and every feature vary in training.</system-out>
    </testcase>
    <testcase classname="no_id.audit" name="stray_value">
      <system-out>No lone value lies far from the rest of a column without a range.</system-out>
    </testcase>
    <testcase classname="no_id.audit" name="new_gaps">
      <system-out>Held-out rows have no gaps of a kind that training lacks.</system-out>
    </testcase>
    <testcase classname="no_id.audit" name="after_columns">
      <system-out>No column is declared as known only after the prediction.</system-out>
    </testcase>
    <testcase classname="no_id.audit" name="unique_ids">
      <skipped message="no column is the id" />
    </testcase>
    <testcase classname="no_id.audit" name="disjoint_splits">
      <skipped message="no id or group keeps units apart" />
    </testcase>
    <testcase classname="no_id.audit" name="time_order">
      <skipped message="no column is the time" />
    </testcase>
    <testcase classname="no_id.audit" name="ranges">
      <skipped message="no column has a range" />
    </testcase>
    <testcase classname="no_id.audit" name="target_leak">
      <skipped message="there are fewer than 100 training rows" />
    </testcase>
    <testcase classname="no_id.audit" name="hidden_groups">
      <skipped message="there are fewer than 100 training rows" />
    </testcase>
    <testcase classname="no_id.audit" name="hidden_time_order">
      <skipped message="there are fewer than 100 training rows" />
    </testcase>
    <testcase classname="no_id.audit" name="strong_feature">
      <skipped message="there are fewer than 100 training rows" />
    </testcase>
    <testcase classname="no_id.audit" name="groups_over_time">
      <skipped message="the study does not have both a group and a time" />
    </testcase>
  </testsuite>
</testsuites>
