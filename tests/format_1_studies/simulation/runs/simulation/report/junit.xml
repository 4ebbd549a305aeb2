<?xml version='1.0' encoding='utf-8'?>
<testsuites name="simulation" tests="28" failures="0" skipped="9">
  <testsuite name="simulation.audit" tests="28" failures="0" skipped="9">
    <testcase classname="simulation.audit" name="gaps">
      <system-out>note: Gaps in training, validation and test rows: kg (8, 5, 1). They are filled from training rows alone. Say how they arise under task.missingness.</system-out>
    </testcase>
    <testcase classname="simulation.audit" name="units_and_ranges">
      <system-out>note: No range is declared for km, kg or minutes. A range catches impossible values, in these rows and in those that you predict later.</system-out>
    </testcase>
    <testcase classname="simulation.audit" name="task_facts">
      <system-out>note: The task does not state population, provenance or missingness, which no check can find out. Say each in your own words under task; the report quotes them.</system-out>
    </testcase>
    <testcase classname="simulation.audit" name="types">
      <system-out>Every value has its column's type.</system-out>
    </testcase>
    <testcase classname="simulation.audit" name="copied_rows">
      <system-out>No held-out row was found to be a copy of an earlier one.</system-out>
    </testcase>
    <testcase classname="simulation.audit" name="sentinel">
      <system-out>No extreme value recurs like a mark for a gap.</system-out>
    </testcase>
    <testcase classname="simulation.audit" name="id_as_feature">
      <system-out>No feature looks like an id.</system-out>
    </testcase>
    <testcase classname="simulation.audit" name="small_splits">
      <system-out>Each split has 30 units or more.</system-out>
    </testcase>
    <testcase classname="simulation.audit" name="rows_left_out">
      <system-out>No row was left out.</system-out>
    </testcase>
    <testcase classname="simulation.audit" name="drift">
      <system-out>Validation rows resemble training rows, column by column.</system-out>
    </testcase>
    <testcase classname="simulation.audit" name="unseen_levels">
      <system-out>Few validation rows, if any, have a level that training lacks.</system-out>
    </testcase>
    <testcase classname="simulation.audit" name="case_variants">
      <system-out>No two levels differ only in case.</system-out>
    </testcase>
    <testcase classname="simulation.audit" name="empty_column">
      <system-out>Every feature has values in training.</system-out>
    </testcase>
    <testcase classname="simulation.audit" name="constant_column">
      <system-out>The target and every feature vary in training.</system-out>
    </testcase>
    <testcase classname="simulation.audit" name="stray_value">
      <system-out>No lone value lies far from the rest of a column without a range.</system-out>
    </testcase>
    <testcase classname="simulation.audit" name="new_gaps">
      <system-out>Held-out rows have no gaps of a kind that training lacks.</system-out>
    </testcase>
    <testcase classname="simulation.audit" name="repeated_rows">
      <system-out>No row repeats another of its split.</system-out>
    </testcase>
    <testcase classname="simulation.audit" name="conflicting_targets">
      <system-out>Training rows with the same features have the same target.</system-out>
    </testcase>
    <testcase classname="simulation.audit" name="after_columns">
      <system-out>No column is declared as known only after the prediction.</system-out>
    </testcase>
    <testcase classname="simulation.audit" name="unique_ids">
      <skipped message="no column is the id" />
    </testcase>
    <testcase classname="simulation.audit" name="disjoint_splits">
      <skipped message="no id or group keeps units apart" />
    </testcase>
    <testcase classname="simulation.audit" name="time_order">
      <skipped message="no column is the time" />
    </testcase>
    <testcase classname="simulation.audit" name="ranges">
      <skipped message="no column has a range" />
    </testcase>
    <testcase classname="simulation.audit" name="target_leak">
      <skipped message="there are fewer than 100 training rows" />
    </testcase>
    <testcase classname="simulation.audit" name="hidden_groups">
      <skipped message="there are fewer than 100 training rows" />
    </testcase>
    <testcase classname="simulation.audit" name="hidden_time_order">
      <skipped message="there are fewer than 100 training rows" />
    </testcase>
    <testcase classname="simulation.audit" name="strong_feature">
      <skipped message="there are fewer than 100 training rows" />
    </testcase>
    <testcase classname="simulation.audit" name="groups_over_time">
      <skipped message="the study does not have both a group and a time" />
    </testcase>
  </testsuite>
</testsuites>
