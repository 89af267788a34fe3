# For `revise`. The brief also sees `feedback`, `earlier_patch`, `earlier_files`, `earlier_tests`
# and `earlier_findings`.
heading: |
  # Feedback on an earlier patch
  The maintainer has reviewed a patch for this issue. Where this feedback differs from what is above it, the feedback decides.

brief: |
  An earlier patch is already in your working tree, with its tests. The maintainer wants it revised, and their feedback outranks the issue:
  <feedback>
  {{ feedback }}
  </feedback>

  The earlier patch changed {{ earlier_files }}. The part that is not tests:
  {{ earlier_patch }}
  {% if earlier_findings %}

  What was found then, so that you need not look again:
  {% for finding in earlier_findings %}
  - {{ finding }}
  {% endfor %}
  {% endif %}

  Do what the feedback asks, and keep the issue fixed. Your result replaces the earlier patch, so take out by hand whatever the feedback makes needless; `git diff` shows all that differs from the original code.
  {% if earlier_tests %}
  Its tests are in $SHARE/tests: {{ earlier_tests | join(", ") }}. They must still pass. If one contradicts the feedback, correct it, or withdraw it with `phase retire NAME.sh "REASON"`; one that is merely deleted is put back.
  {% endif %}
  If the feedback asks for behaviour that no test shows, or there is no bug test, add test cases and write `$SHARE/tests/bug/NAME.sh`: a bash script that runs them from the root of a fresh copy, fails on the original code, and exits 0 with your patch.
  {% if gates %}
  `phase done` runs your tests and the project's for you, so you may end the command that makes your edit with it.
  {% else %}
  Run the scripts before you leave.
  {% endif %}
  Its MEMO is your report to the maintainer: in a few plain sentences, the cause, what the patch now changes, and how it answers the feedback.
