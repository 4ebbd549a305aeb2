<?xml version='1.0' encoding='utf-8'?>
<testsuites name="sales" tests="37" failures="0" errors="0">
  <testsuite name="sales.audit" tests="37" failures="0" errors="0" skipped="11">
    <testcase classname="sales.audit" name="drift">
      <system-out>note: Validation rows differ from training rows in sales (25%), by the share of rows that moved. That is usual over time, and the score on later rows includes what it costs.</system-out>
    </testcase>
    <testcase classname="sales.audit" name="gaps">
      <system-out>note: Missing values in training, validation and test rows: season (29, 0, 0), spread (23, 0, 0) and level (17, 0, 0). They are filled from training rows alone. Say how they arise under task.missingness.</system-out>
    </testcase>
    <testcase classname="sales.audit" name="conflicting_targets">
      <system-out>note: 16 training rows share their features with a row whose sales differs. On them no model can have an MAE below 4.606. If they should agree, mend them; if something tells them apart, add it as a feature.</system-out>
    </testcase>
    <testcase classname="sales.audit" name="units_and_ranges">
      <system-out>note: No unit is declared for sales. No range is declared for sales. A range catches impossible values, in these rows and in those that you predict later.</system-out>
    </testcase>
    <testcase classname="sales.audit" name="task_facts">
      <system-out>note: The task does not state unit, predicted_at, population, provenance or missingness, which no check can find out. Say each in your own words under task; the report quotes them.</system-out>
    </testcase>
    <testcase classname="sales.audit" name="time_order">
      <system-out>Each split follows the one before in time.</system-out>
    </testcase>
    <testcase classname="sales.audit" name="totals">
      <system-out>No row was found to sum up others.</system-out>
    </testcase>
    <testcase classname="sales.audit" name="types">
      <system-out>Every value has its column's type.</system-out>
    </testcase>
    <testcase classname="sales.audit" name="open_questions">
      <system-out>No question is listed under answers.open.</system-out>
    </testcase>
    <testcase classname="sales.audit" name="derived_from_target">
      <system-out>No feature was found to be made from targets.</system-out>
    </testcase>
    <testcase classname="sales.audit" name="hidden_groups">
      <system-out>No id or trait was found to group rows across the split.</system-out>
    </testcase>
    <testcase classname="sales.audit" name="copied_rows">
      <system-out>No held-out row was found to be a copy of an earlier one.</system-out>
    </testcase>
    <testcase classname="sales.audit" name="close_neighbours">
      <system-out>No model was found to gain by recalling neighbours in a clump or a path.</system-out>
    </testcase>
    <testcase classname="sales.audit" name="placeholder_targets">
      <system-out>No common target was found to stand in for unknown ones.</system-out>
    </testcase>
    <testcase classname="sales.audit" name="sentinel">
      <system-out>No extreme value recurs like a missing code.</system-out>
    </testcase>
    <testcase classname="sales.audit" name="wild_targets">
      <system-out>No few targets lie far from all the others.</system-out>
    </testcase>
    <testcase classname="sales.audit" name="strong_feature">
      <system-out>No other feature alone nearly orders the target.</system-out>
    </testcase>
    <testcase classname="sales.audit" name="id_as_feature">
      <system-out>No feature looks like an id.</system-out>
    </testcase>
    <testcase classname="sales.audit" name="small_splits">
      <system-out>Each split has 30 units or more.</system-out>
    </testcase>
    <testcase classname="sales.audit" name="rows_left_out">
      <system-out>No row was left out.</system-out>
    </testcase>
    <testcase classname="sales.audit" name="empty_column">
      <system-out>Every feature has values in training.</system-out>
    </testcase>
    <testcase classname="sales.audit" name="constant_column">
      <system-out>The target and every feature vary in training.</system-out>
    </testcase>
    <testcase classname="sales.audit" name="stray_value">
      <system-out>No lone value lies far from the rest of a column without a range.</system-out>
    </testcase>
    <testcase classname="sales.audit" name="new_gaps">
      <system-out>Held-out rows lack no values that training rows have.</system-out>
    </testcase>
    <testcase classname="sales.audit" name="repeated_rows">
      <system-out>No row repeats another of its split.</system-out>
    </testcase>
    <testcase classname="sales.audit" name="after_columns">
      <system-out>No column is declared as known only after the prediction.</system-out>
    </testcase>
    <testcase classname="sales.audit" name="unique_ids">
      <skipped message="no column is the id" />
    </testcase>
    <testcase classname="sales.audit" name="disjoint_splits">
      <skipped message="no id or group keeps units apart" />
    </testcase>
    <testcase classname="sales.audit" name="ranges">
      <skipped message="no column has a range" />
    </testcase>
    <testcase classname="sales.audit" name="target_leak">
      <skipped message="no candidate reads a column that could leak" />
    </testcase>
    <testcase classname="sales.audit" name="missing_groups">
      <skipped message="no group decides the split" />
    </testcase>
    <testcase classname="sales.audit" name="group_spellings">
      <skipped message="no group of text decides the split" />
    </testcase>
    <testcase classname="sales.audit" name="hidden_time_order">
      <skipped message="the split already follows day" />
    </testcase>
    <testcase classname="sales.audit" name="near_copies">
      <skipped message="a series, or rows drawn afresh, will have the same look-alikes in new rows" />
    </testcase>
    <testcase classname="sales.audit" name="groups_over_time">
      <skipped message="the study does not have both a group and a time" />
    </testcase>
    <testcase classname="sales.audit" name="unseen_levels">
      <skipped message="no feature is a category" />
    </testcase>
    <testcase classname="sales.audit" name="case_variants">
      <skipped message="no feature is a category" />
    </testcase>
  </testsuite>
</testsuites>
