"""What learns in a trial. Each family of models has a learner of its own."""
