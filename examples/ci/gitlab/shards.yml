# Three shards, with a SQLite store in GitLab's cache.
# Save this as .gitlab-ci.yml, and add a nightly pipeline schedule for the default branch.
# Set the CI/CD variable SHORTLIST_SOURCE to the URL that pip installs shortlist from.
# Protect the default branch, and keep the setting "Use separate caches for protected branches" on.
# Optional: set the masked, protected variable SHORTLIST_SECRET_KEY to 16 or more random characters.
# GitLab passes it to the jobs. In a job without it, tests that read secrets always run.
workflow:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_PIPELINE_SOURCE == "schedule"
      variables:
        ALL: --all
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH

default:
  image: python:3.15
  before_script:
    # If another user owns the checkout, git refuses it and shortlist stores no source text.
    - git config --global --add safe.directory "$CI_PROJECT_DIR"

# The cache is protected. If it were not, any pipeline could overwrite the default branch's records.
.cache: &cache
  key: shortlist
  paths: [.shortlist/store.db]

# Merge requests cannot read that cache. They download the artifact of the default branch's latest
# successful pipeline, which they cannot replace.
.download: &download |
  url="$CI_API_V4_URL/projects/$CI_PROJECT_ID/jobs/artifacts/$CI_DEFAULT_BRANCH/download"
  if curl --fail --silent --show-error --location --create-dirs --output .shortlist/records.zip \
      "$url?job=merge&job_token=$CI_JOB_TOKEN"; then
    python -m zipfile --extract .shortlist/records.zip .
  else
    echo "The default branch's records could not be downloaded, so every test runs."
  fi

# Shards agree on the split only if they start from the same records, and the cache can change
# between their starts. So one of these two jobs passes the records to all of them.
restore:
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  cache:
    <<: *cache
    policy: pull
  script:
    - mkdir -p .shortlist && touch .shortlist/store.db
  artifacts:
    paths: [.shortlist/store.db]

download:
  rules:
    - if: $CI_COMMIT_BRANCH != $CI_DEFAULT_BRANCH
  script:
    - *download
    - mkdir -p .shortlist && touch .shortlist/store.db
  artifacts:
    paths: [.shortlist/store.db]

test:
  needs:
    - {job: restore, optional: true}
    - {job: download, optional: true}
  parallel: 3
  script:
    - pip install -e . "shortlist @ $SHORTLIST_SOURCE"
    - shortlist run --shard "$CI_NODE_INDEX/$CI_NODE_TOTAL" $ALL
  after_script:
    - shortlist store copy .shortlist ".shortlist/shards/$CI_NODE_INDEX.db"
  artifacts:
    when: always
    paths: [.shortlist/shards]

merge:
  needs: [test]
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
      when: always
  cache:
    <<: *cache
    policy: push
  script:
    - pip install "shortlist @ $SHORTLIST_SOURCE"
    - shortlist store copy .shortlist/shards/*.db .shortlist
    - shortlist store prune
  artifacts:
    paths: [.shortlist/store.db]
