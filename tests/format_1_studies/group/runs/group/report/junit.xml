<?xml version='1.0' encoding='utf-8'?>
<testsuites name="group" tests="28" failures="0" skipped="9">
  <testsuite name="group.audit" tests="28" failures="0" skipped="9">
    <testcase classname="group.audit" name="small_splits">
      <system-out>warning: Fewer than 30 independent units support no precise conclusion: training has 87 rows in 17 units, validation has 30 rows in 5 units and test has 33 rows in 8 units. Gather more, or change data.sizes. With folds under selection, the choice rests on more rows.</system-out>
    </testcase>
    <testcase classname="group.audit" name="units_and_ranges">
      <system-out>note: No range is declared for km, kg or minutes. A range catches impossible values, in these rows and in those that you predict later.</system-out>
    </testcase>
    <testcase classname="group.audit" name="task_facts">
      <system-out>note: The task does not state population, provenance or missingness, which no check can find out. Say each in your own words under task; the report quotes them.</system-out>
    </testcase>
    <testcase classname="group.audit" name="disjoint_splits">
      <system-out>No id or group lies in two splits.</system-out>
    </testcase>
    <testcase classname="group.audit" name="types">
      <system-out>Every value has its column's type.</system-out>
    </testcase>
    <testcase classname="group.audit" name="copied_rows">
      <system-out>No held-out row was found to be a copy of an earlier one.</system-out>
    </testcase>
    <testcase classname="group.audit" name="sentinel">
      <system-out>No extreme value recurs like a mark for a gap.</system-out>
    </testcase>
    <testcase classname="group.audit" name="id_as_feature">
      <system-out>No feature looks like an id.</system-out>
    </testcase>
    <testcase classname="group.audit" name="rows_left_out">
      <system-out>No row was left out.</system-out>
    </testcase>
    <testcase classname="group.audit" name="unseen_levels">
      <system-out>Few validation rows, if any, have a level that training lacks.</system-out>
    </testcase>
    <testcase classname="group.audit" name="case_variants">
      <system-out>No two levels differ only in case.</system-out>
    </testcase>
    <testcase classname="group.audit" name="empty_column">
      <system-out>Every feature has values in training.</system-out>
    </testcase>
    <testcase classname="group.audit" name="constant_column">
      <system-out>The target and every feature vary in training.</system-out>
    </testcase>
    <testcase classname="group.audit" name="stray_value">
      <system-out>No lone value lies far from the rest of a column without a range.</system-out>
    </testcase>
    <testcase classname="group.audit" name="new_gaps">
      <system-out>Held-out rows have no gaps of a kind that training lacks.</system-out>
    </testcase>
    <testcase classname="group.audit" name="gaps">
      <system-out>No feature has gaps in training.</system-out>
    </testcase>
    <testcase classname="group.audit" name="repeated_rows">
      <system-out>No row repeats another of its split.</system-out>
    </testcase>
    <testcase classname="group.audit" name="conflicting_targets">
      <system-out>Training rows with the same features have the same target.</system-out>
    </testcase>
    <testcase classname="group.audit" name="after_columns">
      <system-out>No column is declared as known only after the prediction.</system-out>
    </testcase>
    <testcase classname="group.audit" name="unique_ids">
      <skipped message="no column is the id" />
    </testcase>
    <testcase classname="group.audit" name="time_order">
      <skipped message="no column is the time" />
    </testcase>
    <testcase classname="group.audit" name="ranges">
      <skipped message="no column has a range" />
    </testcase>
    <testcase classname="group.audit" name="target_leak">
      <skipped message="there are fewer than 100 training rows" />
    </testcase>
    <testcase classname="group.audit" name="hidden_groups">
      <skipped message="there are fewer than 100 training rows" />
    </testcase>
    <testcase classname="group.audit" name="hidden_time_order">
      <skipped message="there are fewer than 100 training rows" />
    </testcase>
    <testcase classname="group.audit" name="strong_feature">
      <skipped message="there are fewer than 100 training rows" />
    </testcase>
    <testcase classname="group.audit" name="groups_over_time">
      <skipped message="the study does not have both a group and a time" />
    </testcase>
    <testcase classname="group.audit" name="drift">
      <skipped message="a split has fewer than 20 units" />
    </testcase>
  </testsuite>
</testsuites>
